"""What is fitted on top of a trained network: the ring read-out and the probes' calibrations."""
