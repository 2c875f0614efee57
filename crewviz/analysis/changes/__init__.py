"""What changed between two runs besides their prompts: tools, models, inputs, findings and sources."""
