"""The tools of MCP servers. A run that has no server loads only opening.py and specs.py.

Start with opening.py. specs.py reads which servers there are, and toolbox.py offers their tools to
the model. running_server.py is one of them at work: a confined process (confining.py, process.py)
or an address (remote.py).
"""
