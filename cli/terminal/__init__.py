"""What a person sees and types.

Watching: screen.py shows a run on a terminal, and plain.py anywhere else.
Talking: terminal_dialogue.py reads prompts with line_editor.py, and questions.py asks for leave.

rich and prompt-toolkit are slow to load, so a piped run imports no module that needs them.
"""
