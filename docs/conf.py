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
autoapi_options = ["members", "undoc-members", "imported-members", "show-inheritance"]


def skip_modules(app: Sphinx, kind: str, *_: object) -> bool | None:
    """Only the packages are public. Their modules' names may change."""
    return True if kind == "module" else None


def setup(app: Sphinx) -> None:
    app.connect("autoapi-skip-member", skip_modules)
