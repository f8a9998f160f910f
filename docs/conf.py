"""Sphinx's settings. scripts/manual runs it."""

from sphinx.application import Sphinx

project = "mrcudapy"
extensions = ["myst_parser", "sphinx.ext.napoleon", "autoapi.extension"]
root_doc = "contents"
default_role = "literal"
myst_heading_anchors = 3
html_show_copyright = False

autoapi_dirs = ["../build/manual/package/mrcudapy"]
# The copied modules import private ones, which are not documented.
suppress_warnings = ["autoapi.python_import_resolution"]
autoapi_root = "api"
autoapi_add_toctree_entry = False
autoapi_member_order = "groupwise"
autoapi_options = [
    "members",
    "undoc-members",
    "imported-members",
    "special-members",
    "show-inheritance",
]
autoapi_python_class_content = "both"


SPECIAL = ("__call__", "__enter__", "__getitem__", "__iter__", "__len__")


def skip(app: Sphinx, kind: str, name: str, *_: object) -> bool | None:
    """Only the packages are public, because their modules' names may change."""
    last = name.rpartition(".")[2]
    if kind == "module":
        return True
    return True if last.startswith("__") and last not in SPECIAL else None


def setup(app: Sphinx) -> None:
    app.connect("autoapi-skip-member", skip)
