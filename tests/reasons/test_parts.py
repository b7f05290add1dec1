"""Edits whose parts are known, split and put into words without any classifier."""

import numpy as np
import pytest
import skimage.data
import torch

import xplain_i2i as xi
from xplain_i2i.data.pixels import distance, resize
from xplain_i2i.edits.artifacts import add_ruler
from xplain_i2i.edits.warping import warp
from xplain_i2i.reasons.measures import MEASURES
from xplain_i2i.reasons.parts import NAMES, split
from xplain_i2i.reasons.probes import Prober
from xplain_i2i.reasons.scene import Scene
from xplain_i2i.reasons.views import Views
from xplain_i2i.reasons.words import MIN_NAMED, describe


def largest_part(scene, edited, attributes=()):
    parts = split(scene, edited, torch.zeros(1, 2, 2, 2))
    pictures = {name: parts.only([name]).draw() for name in parts.names}
    name = max(pictures, key=lambda name: distance(pictures[name], scene.image))
    return name, describe(parts, pictures, edited, attributes)[name]


def test_an_object_is_found_off_centre_and_a_texture_has_none(disc):
    found, true = Scene.of(disc()).mask[0] > 0.5, disc()[:1] < 0.4
    assert (found & true).sum() > 0.85 * (found | true).sum()
    assert not Scene.of(torch.from_numpy(skimage.data.gravel()[None, :64, :64]) / 255).has_object
    assert not Scene.of(torch.full((3, 40, 40), 0.5)).has_object


@pytest.mark.parametrize("side", [32, 100])
def test_all_parts_give_the_edit_and_none_gives_the_image(disc, side):
    image, generator = disc(side=side), torch.Generator().manual_seed(0)
    flow = 0.05 * torch.randn(1, 2, 6, 6, generator=generator)
    edited = (warp(image[None], flow)[0] + 0.05 * resize(torch.randn(3, 20, 20, generator=generator), side)).clamp(0, 1)
    parts = split(Scene.of(image), edited, flow)
    assert distance(parts.draw(), edited) < 2e-3
    assert parts.only([]).draw().equal(image)


@pytest.mark.parametrize(
    ("change", "part", "words"),
    [
        ({"radius": 0.4 * (2 / 3) ** 0.5}, "size", "an area a third smaller"),
        ({"radius": 0.4 * 1.52**0.5}, "size", "an area 50% larger"),
        ({"colour": (0.16, 0.51, 0.36)}, "colour", "a lighter colour"),
        ({"colour": (0.1, 0.45, 0.38)}, "colour", "a bluer colour"),
    ],
)
def test_a_redrawn_object_is_named_with_its_direction_and_size(disc, change, part, words):
    assert largest_part(Scene.of(disc()), disc(**change)) == (part, words)


@pytest.mark.parametrize(
    ("part", "amount", "word"),
    [
        ("outline", 2, "ragged"),
        ("tint", -1, "lighter"),
        ("pattern", 1, "stronger"),
        ("background", 1, "more uneven background"),
        ("corners", 1, "darker corners"),
        ("corners", -1, "lighter corners"),
        ("detail", 2, "grain"),
    ],
)
def test_a_direct_edit_is_split_back_into_its_own_part(disc, part, amount, word):
    scene = Scene.of(disc(side=128))
    assert set(Prober(scene).edits()) == set(NAMES)
    name, words = largest_part(scene, Prober(scene).edits()[part](amount).draw())
    assert name == part and word in words


def test_skin_gets_the_terms_of_dermoscopy_and_its_ruler_is_named():
    image = xi.synthetic_lesions(3, 224).images.read(2)
    scene = Scene.of(image)
    assert largest_part(scene, Prober(scene).size(1).draw())[1].startswith("a diameter ")
    with_ruler = add_ruler(image, np.random.default_rng(1))
    assert "ruler" in set(Scene.of(with_ruler).artifacts) - set(scene.artifacts)
    assert largest_part(Scene.of(with_ruler), image) == ("detail", "the ruler removed")


def test_a_measure_of_the_users_is_named_as_it_was_written(disc):
    green = xi.Attribute("green", lambda image: image[..., 1].min(), words="{leaf} green")
    assert largest_part(Scene.of(disc()), disc(colour=(0.1, 0.53, 0.3)), [green])[1].startswith("more {leaf} green")


def with_nucleus(disc, radius, darkness=0.25):
    ground = disc(colour=(0.7, 0.75, 0.85))
    cover = (ground - disc(radius, colour=(0.6, 0.65, 0.75))) / 0.1
    return disc(0.6, colour=(0.45, 0.4, 0.6)) - darkness * cover


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [((0.35,), (0.5,), 0), ((0.5,), (0.35,), 0), ((0.2,), (0.2, 0.1), -1), ((0.2,), (0.2, 0.35), 1)],
)
def test_a_dark_area_that_only_grows_or_shrinks_is_not_said_to_change_its_depth(disc, before, after, change):
    scene = Scene.of(with_nucleus(disc, *before), (disc(0.6)[:1] < 0.4).float())
    views = Views(scene, [scene.image, with_nucleus(disc, *after)], scene.mask.expand(2, -1, -1, -1))
    (patches,) = [measure for measure in MEASURES if measure.name == "dark patches"]
    steps = float(patches.values(views).diff()) / patches.step
    assert steps * change > 2 if change else abs(steps) < MIN_NAMED
