"""Reproduce the training column of the translation paper's Table 1 from its authors' distances."""

import argparse

import pandas as pd

import xplain_i2i as xi

PAPER = {
    "smallest distance": 91.03,
    "softmax regression": 91.92,
    "logistic regression": 91.87,
    "linear SVM": 91.40,
    "RBF SVM": 91.42,
    "polynomial SVM": 90.52,
    "multilayer perceptron": 88.37,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV with no header: the class's index, then its six distances")
    table = pd.read_csv(parser.parse_args().table, header=None)
    labels, distances = table.pop(0).astype(int), table.set_axis(list("012345"), axis=1)
    # The authors published no test distances, so a few rows stand in for the columns that are not reported.
    found = xi.compare_classifiers(distances, labels, test=(distances[:10], labels[:10]))["training accuracy"]
    print(pd.DataFrame({"here": 100 * found, "paper": PAPER}).loc[list(PAPER)].round(2))


if __name__ == "__main__":
    main()
