"""Know your GPUs before you use them. Importing this package touches no driver.

PYTEST_DONT_REWRITE, or pytest would warn wherever this was imported before it started.
"""

from mrcudapy._core import *  # noqa: F403
from mrcudapy._core import __all__ as __all__
from mrcudapy._core import __version__ as __version__
