"""The models, behind one protocol. Start with protocol.py.

gemini/ uses Google's SDK. server_backend.py speaks the APIs in chat/, anthropic/ and responses/
over plain HTTP. replay.py is a scripted model.
"""
