"""One ordered map over this process, the machine's cores, or a Dask cluster."""
