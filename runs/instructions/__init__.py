"""The instructions that people write for a model: AGENTS.md and skills."""
