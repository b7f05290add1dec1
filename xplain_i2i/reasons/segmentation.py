"""Outline the main object of an image by its colours, or find that it has none."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from xplain_i2i.data.pixels import blur, resize
from xplain_i2i.edits.objects import bump, find_object, mean_over
from xplain_i2i.edits.warping import pixel_centres

# These were chosen by eye, on training images of cells, fruit, skin, digits and textures. Lengths are in half-widths.
SIDE = 48
SAMPLE_STEP = 3  # Every third pixel each way stands for the colours of the object or of the background.
COLOUR_SMOOTHING, CHANCE_SMOOTHING, EDGE_WIDTH = 0.012, 0.02, 0.025  # As shares of the side.
COLOUR_TOLERANCE = 0.25  # As a share of the spread of the image's colours.
MIDDLE_RADII = (0.15, 0.35, 0.6)  # Objects of these sizes are also sought in the middle of the frame.
PRIOR_REACH = 1.15  # As a multiple of a guess at the radius.
ROUNDS = 2
MIN_AREA, MAX_AREA = 0.003, 0.9  # As shares of the frame.
AREA_POWER = 0.3  # It favours a whole cell over its nucleus.
MIN_SEPARATION = 0.35  # How much likelier the object's colours must be inside it than round it.
MIN_SHARE_OF_COLOURS = 0.4  # With less, most of what has its colours lies elsewhere, and it is only a piece.
MIN_STANDING_OUT = 1.15  # The step across its edge, as a multiple of the usual step in the image.
MIN_SPANNING_COMPACTNESS = 0.3  # A region that runs right across the frame and is less compact is part of a texture.
SUGGESTION_WEIGHT = 4.0


def outline_object(image: Tensor, suggested: Tensor | None = None) -> Tensor | None:
    """Return a small map that is 1 on the object, or None if nothing stands out, as in a texture.

    Several guesses are each refined by their colours. The one that is most compact and has the clearest edge wins.
    `suggested` holds the logits of a trained network's outline, which wins unless it is far worse.
    """
    light = resize(image, SIDE).mean(0, keepdim=True)
    # Hue counts for more, since shading changes only the light.
    colours = blur(torch.cat([light, 2 * (resize(image, SIDE) - light)]), COLOUR_SMOOTHING)
    masks, weights = _refined_guesses(image, colours)
    steps = _edge_steps(masks, colours)
    usual_step = torch.hypot(*torch.gradient(blur(colours, EDGE_WIDTH), dim=(1, 2))).norm(dim=0).mean()
    weights = weights * (steps >= MIN_STANDING_OUT * usual_step)
    if suggested is not None:
        logits = resize(suggested, SIDE)
        masks = torch.cat([masks, main_region(logits > 0, logits.sigmoid())[None]])
        weights = torch.cat([weights, weights.new_tensor([SUGGESTION_WEIGHT])])
        steps = torch.cat([steps, _edge_steps(masks[-1:], colours)])

    areas = masks.mean((1, 2, 3))
    compactness = _compactness(masks)
    is_stripe = _spans_frame(masks) & (compactness < MIN_SPANNING_COMPACTNESS)
    is_possible = (areas >= MIN_AREA) & (areas <= MAX_AREA) & ~is_stripe
    scores = is_possible * weights * steps * compactness * areas**AREA_POWER
    return masks[scores.argmax()] if scores.max() > 0 else None


def _refined_guesses(image: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    """Return a batch of masks, and how well colour alone sets each apart, from 0 to 1."""
    found = find_object(image[None])
    centres = torch.cat([found.centre, torch.zeros_like(found.centre).expand(len(MIDDLE_RADII), -1, -1, -1)])
    radii = torch.cat([found.radius, image.new_tensor(MIDDLE_RADII).view(-1, 1, 1, 1)])
    priors = bump(pixel_centres((SIDE, SIDE), image.device), centres, PRIOR_REACH * radii)
    is_lit = 1 - resize(found.surround, SIDE)

    spread = colours.flatten(1).var(1).sum().sqrt().clamp_min(0.02)
    gaps = torch.cdist(_sampled(colours).T, colours.flatten(1).T) / (COLOUR_TOLERANCE * spread)
    likeness = (1 + gaps.square()).square().reciprocal()

    def mean_likeness(weights: Tensor) -> Tensor:
        sampled = _sampled(weights[:, 0])
        return (sampled / sampled.sum(1, keepdim=True).clamp_min(1e-9) @ likeness).view_as(weights)

    inside, outside = priors**4, (1 - priors) ** 4
    inside[0] *= resize(found.cover[0], SIDE).square()
    for _ in range(ROUNDS):
        like_object = mean_likeness(inside)
        by_colour = like_object / (like_object + mean_likeness(outside) + 1e-9)
        chances = priors * by_colour / (priors * by_colour + (1 - priors) * (1 - by_colour) + 1e-9)
        are_marked = blur(chances * is_lit, CHANCE_SMOOTHING) > 0.5
        inside = torch.stack([main_region(*guess) for guess in zip(are_marked, priors, strict=True)])
        outside = 1 - inside
    separations = (mean_over(by_colour, inside) - mean_over(by_colour, outside)).flatten()
    share_of_its_colours = mean_over(inside, by_colour**4).flatten()
    is_apart = (separations >= MIN_SEPARATION) & (share_of_its_colours >= MIN_SHARE_OF_COLOURS)
    return inside, is_apart * separations * share_of_its_colours


def main_region(is_marked: Tensor, weights: Tensor) -> Tensor:
    """Keep the connected region with the most weight, and fill its holes."""
    regions, count = ndimage.label(is_marked[0].cpu().numpy())
    if not count:
        return torch.zeros_like(weights)
    totals = np.bincount(regions.ravel(), weights.cpu().numpy().ravel())[1:]
    region = ndimage.binary_fill_holes(regions == 1 + totals.argmax())
    return torch.from_numpy(region)[None].to(weights)


def _edge_steps(masks: Tensor, colours: Tensor) -> Tensor:
    """Return how much the colour changes for each pixel across each outline. Changes of opposite kinds cancel."""
    mask_down, mask_across = torch.gradient(blur(masks, EDGE_WIDTH), dim=(2, 3))
    down, across = torch.gradient(blur(colours, EDGE_WIDTH), dim=(1, 2))
    lengths = torch.hypot(mask_down, mask_across).sum((1, 2, 3))
    return (mask_down * down + mask_across * across).sum((2, 3)).norm(dim=1) / lengths.clamp_min(1)


def _compactness(masks: Tensor) -> Tensor:
    """Return about 1 for a disc. A stretch of outline along the frame counts three times."""
    length = torch.hypot(*torch.gradient(blur(masks, COLOUR_SMOOTHING), dim=(2, 3))).sum((1, 2, 3))
    along_frame = masks[..., [0, -1], :].sum((1, 2, 3)) + masks[..., [0, -1]].sum((1, 2, 3))
    return 4 * torch.pi * masks.sum((1, 2, 3)) / (length + 3 * along_frame).square().clamp_min(1)


def _spans_frame(masks: Tensor) -> Tensor:
    """Tell for each mask whether it touches two opposite sides."""
    is_marked = masks[:, 0] > 0
    return is_marked[:, [0, -1]].any(2).all(1) | is_marked[:, :, [0, -1]].any(1).all(1)


def _sampled(maps: Tensor) -> Tensor:
    return maps[:, 1::SAMPLE_STEP, 1::SAMPLE_STEP].flatten(1)
