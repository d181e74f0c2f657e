"""What a person sees and types.

Watching: screen.py shows a run on a terminal, and plain.py anywhere else.
Talking: conversation.py reads prompts with editor.py, and questions.py asks for approval.

rich and prompt-toolkit are slow to load, so a piped run imports no module that needs them.
"""
