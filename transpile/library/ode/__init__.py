"""`tp.odeint`. The compiler reads this package as a user's code."""
