"""Run by runtime/test_processes.py, alone or under torchrun: FOLDER TRANSLATOR [STEP_TO_DIE_AT]."""

import hashlib
import os
import signal
import sys
from pathlib import Path

import pandas as pd
from helpers import lesion_logits, quiet_fit

import xplain_i2i as xi
from xplain_i2i import storage
from xplain_i2i.runtime.processes import process_rank
from xplain_i2i.training import loop


def batch_jobs(out, translator):
    images = xi.synthetic_lesions(15, 32, seed=4).images
    classifier = xi.Classifier(lesion_logits, images.classes, size=32, output="logits")
    explainer = xi.TranslationExplainer(classifier, translator, 30)
    audit = xi.audit(images, classifier, translator, translated=5, skin=False, progress=False)
    rows = xi.benchmark({"t": explainer}, images[:3], out / "benchmark", metrics="blur", progress=False).rows
    return {
        "distances": translator.distances(images[:5]),
        "report": xi.write_report(explainer.explain_each(images[:3]), out / "report"),
        "benchmark": rows.drop(columns="seconds"),
        "measurements": audit.measurements,
        "findings": audit.findings.sort_values(["attribute", "question", "label"], ignore_index=True),
    }


def die_at(last):
    step = loop._Loop._step

    def fatal(self, *arguments):
        if self.run.steps == last and process_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(self, *arguments)

    loop._Loop._step, loop.CHECKPOINT_SECONDS = fatal, 0


def record_trained_weights():
    """A fit returns the model that the first process saved. This notes what each process really ended with."""
    digests, spend = [], loop._Loop.spend_budget

    def spend_and_record(self):
        spend(self)
        digests.append(hashlib.sha256(storage.packed(self.networks.state_dict())).hexdigest())

    loop._Loop.spend_budget = spend_and_record
    return digests


if __name__ == "__main__":
    out, images = Path(sys.argv[1]), xi.synthetic_lesions(24, 32).images
    if len(sys.argv) > 3:
        die_at(int(sys.argv[3]))
    trained = record_trained_weights()
    fitted = {name: quiet_fit(xi.Translator, images, out / name, steps=12) for name in ("cut", "whole")}
    fitted["timed"] = quiet_fit(xi.Translator, images, out / "timed", steps=None, minutes=0.02)
    results = {name: (m.fingerprint(), m.distances(images[:2]).to_numpy().tolist()) for name, m in fitted.items()}
    quiet_fit(xi.Autoencoder, images, out / "growing", steps=4, preset="pgaae", size=14)
    quiet_fit(xi.Translator, images, out / "stargan", steps=6, preset="stargan", width=4)
    results["weights after each fit"] = trained
    pd.to_pickle((results, batch_jobs(out, xi.Translator.load(sys.argv[2]))), out / f"rank{process_rank()}.pickle")
