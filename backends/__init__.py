"""The models, behind one protocol. Start with protocol.py.

gemini/ and chat/ talk to real servers; replay.py is a scripted model.
"""
