"""Step 2: what each column holds, going by its name and its cells, and its times as seconds."""
