package gateway

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/drover/drover/bus"
)

type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	open     *prometheus.GaugeVec
}

func newMetrics(stalls *bus.Stalls) metrics {
	registry := prometheus.NewRegistry()
	m := metrics{
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		prometheus.NewCounterVec(prometheus.CounterOpts{Name: "drover_gateway_requests_total", Help: "Requests that have ended."}, []string{"route", "code"}),
		prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "drover_gateway_open_requests", Help: "Requests in hand, streams included."}, []string{"route"}),
	}
	registry.MustRegister(m.requests, m.open, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "drover_gateway_retries_total", Help: "Attempts at a request to the fleet that failed, and were repeated."},
			func() float64 { return float64(stalls.Retries()) }),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "drover_gateway_stalled_requests", Help: "Requests to the fleet that have been failing for over 3 seconds."},
			func() float64 { return float64(stalls.Count()) }),
	)
	return m
}

func (m metrics) serve(x *exchange) error {
	err := x.caller.reaches("")
	if err == nil {
		m.handler.ServeHTTP(x.w, x.Request)
	}
	return err
}
