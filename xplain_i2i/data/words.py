"""Compare the names of columns, folders and splits, however they were typed."""

import re
import unicodedata

IMAGE_WORDS = frozenset(
    {"image", "images", "img", "imgs", "photo", "photos", "picture", "pictures"}
    | {"file", "files", "filename", "filepath", "fname", "path"}
)
MASK_WORDS = frozenset({"mask", "masks", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth"})
LABEL_NAMES = ("label", "labels", "class", "target", "dx", "diagnosis", "category")
ATTRIBUTE_WORDS = frozenset(
    {"age", "sex", "gender", "male", "female", "man", "woman", "race", "ethnicity", "patient", "subject"}
    | {"site", "hospital", "clinic", "centre", "center", "scanner", "device", "camera", "source", "batch"}
    | {"localization", "localisation", "location", "view", "date", "year", "width", "height"}
    | {"weight", "weights", "fold", "note", "notes", "comment", "comments", "url"}
)
"""Words in the headings of columns that describe an image or its owner, and are a label only if the user says so."""

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")


def words_in(name: object) -> list[str]:
    """Return the words in lower case, without digits: `PatientID` and `patient_id_2` both give "patient" and "id"."""
    return [word.casefold() for word in WORD.findall(str(name))]


def has_word(name: object, words: frozenset[str]) -> bool:
    return not words.isdisjoint(words_in(name))


def is_label_name(name: str) -> bool:
    return name.casefold() in LABEL_NAMES


def is_attribute(name: str) -> bool:
    return has_word(name, ATTRIBUTE_WORDS)


def composed(name: object) -> str:
    """Return a name with each accent joined to its letter, as keyboards type it. macOS often stores them apart."""
    return unicodedata.normalize("NFC", str(name))


def loosely(text: str) -> str:
    """Return the same text for two spellings that differ in letter case, spacing or a closing full stop."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).split())
    return spaced.casefold().rstrip(".")
