"""Where commands write. A command replaces only what it wrote itself.

Each folder keeps a hidden record of the files that each command wrote there, with their checksums.
Any other file is the user's, and so is one that has changed since it was written.
"""

from pyg_stock.outputs.record import written_files
from pyg_stock.outputs.targets import OutputFile, OutputFolder, optional_folder

__all__ = ["OutputFile", "OutputFolder", "optional_folder", "written_files"]
