"""Talking to Kafka: clients, the merge of partitions, records and output topics."""
