"""N-body data: snapshots, P3M runs, haloes, measurements and galaxy mocks."""
