"""Azure, Bedrock and Vertex: where each serves a model, and how a call proves who makes it."""
