"""A package for each architecture or family: a frozen config, a plain module, and the layers that only it uses.

A network never trains, scales or logs.
"""
