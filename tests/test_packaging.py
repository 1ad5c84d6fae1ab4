"""Installing as users do, each time into a clean environment outside the checkout."""

import sys

import pytest
from support import ROOT, SANITIZED, run
from test_docs import run_examples

pytestmark = pytest.mark.skipif(SANITIZED, reason="it builds and runs other copies of the package")


def environment(folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    return folder / "venv" / "bin" / "python"


def wheel_from_sdist(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree, so that changes not yet committed are tested too."""
    git = "git", f"--git-dir={folder}/repository", f"--work-tree={ROOT}"
    run("git", "init", "--quiet", "--bare", folder / "repository")
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Test")
    return f"git+file://{folder}/repository"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_the_readme_works_and_a_plugin_ships_as_its_own_wheel(source, tmp_path):
    python = environment(tmp_path)
    install = python, "-m", "pip", "install", "--quiet"
    run(*install, source(tmp_path), "scikit-build-core", "cmake", "ninja")
    run_examples(ROOT / "README.md", tmp_path, python)
    assert (
        "demo.scale(x: float"
        in run(python.with_name("anyrt"), "inspect", "libdemo.so", cwd=tmp_path).stdout
    )

    run(*install, "--no-build-isolation", "--no-deps", ROOT / "examples" / "wheel")
    greet = "import pyruntime as rt; print(rt.load('greeter').greet('wheel'))"
    assert run(python, "-c", greet, cwd=tmp_path).stdout == "Hello, wheel!\n"
    assert run(python, "-c", greet, cwd=ROOT).stdout == "Hello, wheel!\n"  # beside the sources too
