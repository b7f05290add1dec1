import itertools
import threading

from helpers import write_folders

import xplain_i2i as xi


def test_files_are_decoded_while_the_caller_works(few, tmp_path):
    data, count, all_read = xi.load_images(write_folders(few, tmp_path)), itertools.count(1), threading.Event()
    stream = data.stream(lambda image: (next(count) == len(data) and all_read.set()) or image)
    first = [next(stream), next(stream)]
    assert all_read.wait(60)
    assert all(image.equal(data.read(index)) for index, image in enumerate([*first, *stream]))
