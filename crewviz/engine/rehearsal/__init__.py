"""Makes a kickoff free: no model, connection, file, print or user function, and the crew put back afterwards."""
