"""All that touches the workspace: paths, text, processes, confinement and snapshots."""
