"""The import path under which Airflow's database stores a deferred `AdmissionTrigger`."""

from benchwatch.triggers.admission import AdmissionTrigger

TurnTrigger = AdmissionTrigger
