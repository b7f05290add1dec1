import gc
from functools import partial

import pytest
import torch

from xplain_i2i.lockstep import batched, together


def test_jobs_of_any_length_and_shape_get_their_own_rows():
    shapes = []

    def double(rows):
        shapes.append(tuple(rows.shape))
        return 2 * rows

    def job(rows, calls):
        for _ in range(calls):
            rows = batched(double, rows)
        return rows.tolist()

    inputs = [(torch.ones(1, 1), 2), (torch.ones(1, 1), 0), (3 * torch.ones(2, 1), 1), (torch.ones(1, 2), 1)]
    assert together([partial(job, *given) for given in inputs]) == [[[4]], [[1]], [[6], [6]], [[2, 2]]]
    assert shapes == [(3, 1), (1, 2), (1, 1)]


def test_an_error_in_a_shared_call_reaches_the_caller():
    with pytest.raises(IndexError):
        together([partial(torch.no_grad()(batched), lambda rows: rows[9], torch.ones(1))] * 2)
    gc.collect()
    assert torch.is_grad_enabled()
