import rocshmem4py


def test_there_are_two_processing_elements():
    assert rocshmem4py.processing_elements() == 2
