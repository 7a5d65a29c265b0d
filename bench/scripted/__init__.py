"""The model server that every Python benchmark runs against.

server      HTTP on loopback: a function gets each `Request` and returns a `Reply`
chat        replies in the Chat Completions format
responses   replies in the Responses format
messages    replies in Anthropic's Messages format
verdicts    what a reviewer or an auditor says
audit       an auditor that proves each requirement with the output of one command
faults      seeded failures
forward     a real endpoint's reply, streamed back as it comes
"""
