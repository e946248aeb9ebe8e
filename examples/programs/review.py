FINDING = {"type": "object", "properties": {"fault": {"type": "string"}}, "required": ["fault"]}

phase("Reviewing")
return await pipeline(
    args["paths"],
    lambda path: agent(f"Find the worst fault in {path}.", schema=FINDING, label=path),
    lambda found: agent(f"Confirm or refute: {found['fault']}"),
)
