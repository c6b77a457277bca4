"""How far an EEG decoder can be compressed, how robust it stays, and what it costs on the device."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so importing the package costs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
