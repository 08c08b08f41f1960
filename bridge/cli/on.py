"""Resume new cuts after `off`."""

from functools import partial

from bridge.cli import off

configure = off.configure
run = partial(off.run, on=True)
