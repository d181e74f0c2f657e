"""The tools of MCP servers. A run that has no server loads none of this.

Start with loading.py. servers.py reads which servers there are, and toolbox.py offers their tools
to the model. server.py is one of them at work: a confined process (launcher.py, process.py) or an
address (http.py).
"""
