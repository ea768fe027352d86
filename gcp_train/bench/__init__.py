"""Speed and fidelity measurements, and the baselines they compare with."""
