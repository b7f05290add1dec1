"""Read a DICOM file as a viewer shows it. This needs pydicom, which is imported only when such a file is met."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from xplain_i2i.data.arrays import StoredImage, check_pixels
from xplain_i2i.errors import ImageError, XplainError

if TYPE_CHECKING:
    from pydicom import Dataset

DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
SIGNATURE = b"DICM"
SIGNATURE_OFFSET = 128  # DICOM PS3.10, section 7.1.


def is_dicom(path: Path) -> bool:
    """Go by the extension. Scanners also write names such as `IM0001` or `1.2.840.5`, and those files are opened."""
    if path.suffix[1:2].isalpha():
        return path.suffix.lower() in DICOM_SUFFIXES
    if path.name == "DICOMDIR":  # That file is an index, with no picture.
        return False
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(SIGNATURE_OFFSET + len(SIGNATURE))[SIGNATURE_OFFSET:] == SIGNATURE
    except OSError:
        return False


def read_dicom(path: Path, name: str) -> StoredImage:
    try:
        import pydicom
    except ImportError as error:
        raise XplainError(f"{name} is a DICOM file, which needs pydicom: pip install 'xplain-i2i[dicom]'.") from error
    try:
        scan = pydicom.dcmread(path, force=True)  # Older files lack the signature.
        check_pixels(scan.Rows, scan.Columns, name)
        if int(scan.get("NumberOfFrames") or 1) > 1:
            raise ImageError(f"{name} holds {scan.NumberOfFrames} frames. Save the one to use as a file of its own.")
        shown = _as_shown(scan)
    except ImageError:
        raise
    except Exception as error:  # Pydicom and its decoders report damage with many kinds of exception.
        raise ImageError(f"{name} cannot be read as a DICOM image ({error}). Replace or remove it.") from error
    return StoredImage(np.atleast_3d(shown), white=1, is_negative=scan.PhotometricInterpretation == "MONOCHROME1")


def _as_shown(scan: "Dataset") -> np.ndarray:
    """Return the pixels in [0, 1], through the file's own palette, lookup table or window."""
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(scan.pixel_array, scan)
        return colours / np.iinfo(colours.dtype).max
    largest_stored = 2**scan.BitsStored - 1
    if scan.SamplesPerPixel > 1:
        return scan.pixel_array / largest_stored

    values = apply_modality_lut(scan.pixel_array, scan)
    if scan.get("VOILUTSequence"):
        bits = scan.VOILUTSequence[0].LUTDescriptor[2]
        return apply_voi_lut(values.round().astype(np.int64), scan) / (2**bits - 1)
    if scan.get("WindowWidth") and scan.get("WindowCenter") is not None:
        with np.errstate(over="ignore"):
            black, white = apply_voi_lut(np.array([-np.inf, np.inf]), scan)
            return (apply_voi_lut(values, scan) - black) / (white - black)
    if scan.BitsStored < 16 and scan.PixelRepresentation == 0:
        return scan.pixel_array / largest_stored
    # Signed and 16-bit scans use a small part of their range. With no window, viewers stretch that part.
    values = values.astype(float)
    return (values - values.min()) / (np.ptp(values) or 1)
