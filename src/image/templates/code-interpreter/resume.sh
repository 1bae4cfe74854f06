#!/bin/sh
# Each request looks at this file. When it is new, kernels take the environment and reseed their
# random generators before they run anything, so a create need not wait for Python.
exec env -0 >/run/interpreter/environment
