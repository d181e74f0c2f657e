"""The instructions that people write for a model: AGENTS.md, rules, skills and commands."""
