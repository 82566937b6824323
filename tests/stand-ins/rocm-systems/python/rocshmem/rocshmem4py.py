import os


def processing_elements() -> int:
    return int(os.environ["OMPI_COMM_WORLD_SIZE"])
