package sim

import (
	"math"
	"time"
)

const (
	maxGPUWatts  = 100_000
	idleShare    = 0.2 // of Config.GPUWatts
	gpuUUID      = "GPU-00000000-0000-0000-0000-000000000000"
	gpuMemoryMiB = 80 << 10
	// An engine reserves its memory at the start, so load does not change it.
	gpuUsedMiB     = gpuMemoryMiB * 9 / 10
	gpuReservedMiB = 512
)

// gpu is busy while any request has a place in the batch, and otherwise idle.
type gpu struct {
	watts   float64
	started time.Time
}

func newGPU(cfg *Config) gpu { return gpu{cfg.GPUWatts, time.Now()} }

func (gpu) utilisation(l load) float64 { return float64(min(l.seated, 1)) }

func (g gpu) power(l load) float64 { return g.watts * max(g.utilisation(l), idleShare) }

func (g gpu) joules(l load) float64 {
	idle := l.at.Sub(g.started) - l.busy
	return g.watts*l.busy.Seconds() + g.watts*idleShare*idle.Seconds()
}

// dcgmRoute stands for the DCGM exporter, a process of its own that the engine's
// settings do not touch.
func dcgmRoute(s *site) map[string]route {
	if s.cfg.GPUWatts == 0 {
		return nil
	}
	g := newGPU(s.cfg)
	table := labelled([]metric{
		gauge("DCGM_FI_DEV_POWER_USAGE", "Power, in W.", g.power),
		total("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "Energy, in mJ.", func(l load) float64 { return math.Round(1000 * g.joules(l)) }),
		gauge("DCGM_FI_DEV_GPU_UTIL", "Utilisation, from 0 to 100.", func(l load) float64 { return 100 * g.utilisation(l) }),
		gauge("DCGM_FI_DEV_FB_USED", "Memory in use, in MiB.", constant(gpuUsedMiB)),
		gauge("DCGM_FI_DEV_FB_FREE", "Free memory, in MiB.", constant(gpuMemoryMiB-gpuUsedMiB-gpuReservedMiB)),
		gauge("DCGM_FI_DEV_FB_RESERVED", "The driver's memory, in MiB.", constant(gpuReservedMiB)),
	}, "gpu", "0", "UUID", gpuUUID, "pci_bus_id", "00000000:00:00.0", "device", "nvidia0", "modelName", "Simulated GPU", "hostname", "sim")
	return map[string]route{"GET /dcgm/metrics": s.metricsPage(table, plainNumber)}
}
