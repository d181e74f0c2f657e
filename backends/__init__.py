"""The models, behind one protocol. Start with protocol.py.

gemini/ uses Google's SDK. server_backend.py speaks the APIs in chat/, anthropic/, responses/ and
ollama/ over plain HTTP; api.py says what each must offer. scripted.py is a scripted model.
"""
