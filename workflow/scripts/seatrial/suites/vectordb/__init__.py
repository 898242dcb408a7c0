"""MLPerf Storage's vector database benchmark on Milvus, always with recall."""
