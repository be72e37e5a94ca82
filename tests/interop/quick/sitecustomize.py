"""For the frameworks' own runners and servers. Looking for garbage takes a quarter of the time of their imports."""

import gc

gc.set_threshold(100_000)
