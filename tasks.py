"""Install the project into a virtual environment, and run its demo or its checks. It needs only Python.

python tasks.py demo          explain, audit and repair a small model, and write runs/demo/index.html
python tasks.py install       only install, with the tools that the checks need
python tasks.py test          run ruff, mypy, import-linter and pytest
python tasks.py test-lowest   run some of the tests on the lowest declared version of every dependency
"""

import argparse
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYPROJECT = ROOT / "pyproject.toml"

TEST_TOOLS = ["hypothesis", "onnx", "onnxruntime", "pytest"]
TESTS_OF_EVERY_DEPENDENCY = [
    "tests/test_dependencies.py",
    "tests/auditing/test_audit.py",
    "tests/baselines",
    "tests/classifier",
    "tests/cli",
    "tests/data",
    "--ignore=tests/data/test_datasets.py",  # Users bring their own `datasets`, which has no bound here.
    "tests/demo/test_tour.py::test_bloodmnist_is_downloaded_once_with_a_progress_bar",
    "tests/evaluation/test_benchmark.py",
    "tests/nets",
    "tests/runtime",
    "tests/storage",
    "tests/translation/test_distances.py",
]


def demo(environment: Path) -> None:
    install(environment, "installed", "-e", ".")
    run(environment, "xplain-i2i", "demo", "--out", "runs/demo")


def install_for_checks(environment: Path) -> None:
    install(environment, "installed-dev", "-e", ".[dev]")


def test(environment: Path) -> None:
    install_for_checks(environment)
    run(environment, "ruff", "check", ".")
    run(environment, "ruff", "format", "--check", ".")
    run(environment, "mypy")
    run(environment, "lint-imports")
    run(environment, "pytest", "-n", "2", "--dist", "worksteal")


def test_lowest(environment: Path) -> None:
    install(environment, "installed-lowest", "-e", ".[dicom,huggingface]", *lowest_versions(), *TEST_TOOLS)
    run(environment, "pytest", *TESTS_OF_EVERY_DEPENDENCY)


def lowest_versions() -> list[str]:
    """Pin everything that a user may install to its lower bound."""
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["dicom"] + extras["huggingface"]
    pins = [requirement.replace(">=", "==") for requirement in requirements]
    # Old transformers needs typer-slim, which installs its own files over typer's.
    return pins + [pin.replace("typer", "typer-slim") for pin in pins if pin.startswith("typer")]


def install(environment: Path, stamp_name: str, *pip_arguments: str) -> None:
    """Create the environment and install into it, unless that has been done since pyproject.toml last changed."""
    stamp = environment / f".{stamp_name}"
    if stamp.exists() and stamp.stat().st_mtime >= PYPROJECT.stat().st_mtime:
        return
    if not any(programs(environment).glob("pip*")):
        venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    run(environment, "python", "-m", "pip", "install", *pip_arguments)
    stamp.touch()


def programs(environment: Path) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin")


def run(environment: Path, program: str, *arguments: str) -> None:
    """Run one of the environment's programs in the project's folder, and stop if it fails."""
    print(program, *arguments, flush=True)
    status = subprocess.call([programs(environment) / program, *arguments], cwd=ROOT)
    if status != 0:
        sys.exit(status)


def main() -> None:
    tasks = {"demo": demo, "install": install_for_checks, "test": test, "test-lowest": test_lowest}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--venv", type=Path, help="the environment: .venv, or build/lowest for test-lowest")
    arguments = parser.parse_args()
    default = ROOT / ("build/lowest" if arguments.task == "test-lowest" else ".venv")
    tasks[arguments.task]((arguments.venv or default).resolve())


if __name__ == "__main__":
    main()
