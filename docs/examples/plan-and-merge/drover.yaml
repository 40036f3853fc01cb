agents:
  planner:
    harness: claude
    approvals: allow
    subagents: {agents: [builder], max_children: 3, max_depth: 1}
    instructions: |
      You plan and merge, and leave the writing to builders.
      1. Split the job into three parts that touch different files.
      2. Give each part to a new builder. A builder sees your files but not this conversation, so say all that it needs.
      3. End your turn. You will be woken as results arrive.
      4. When woken, read your inbox and apply each patch. If builders are still at work, end your turn again.
      5. Once all three are in, check that the parts fit together, and sum up.
  builder:
    harness: claude
    approvals: allow
    instructions: Do only the part that you are given, and say in a few lines what you changed.
