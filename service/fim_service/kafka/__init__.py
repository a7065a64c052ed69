"""Talking to Kafka: clients, partitions in time order, records and output topics."""
