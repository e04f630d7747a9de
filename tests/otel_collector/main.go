// The parts of the OpenTelemetry Collector that probewatch exchanges logs with. The whole Collector takes several
// times as long to build.
//
//	otel_collector receive CONFIG   runs the OTLP receiver, and prints each request that it accepts as OTLP JSON
//	otel_collector otlp_proto       reads OTLP JSON, and writes it as the Kafka exporter does in that encoding
//	otel_collector otlp_json        the same
//
// CONFIG is the receiver's section of a Collector's configuration, as JSON.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	metrics "go.opentelemetry.io/otel/metric/noop"
	traces "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

// A request that holds this text meets a permanent error further down the pipeline.
const unwanted = "the pipeline refuses this"

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printLogs(_ context.Context, logs plog.Logs) error {
	line := must((&plog.JSONMarshaler{}).MarshalLogs(logs))
	if bytes.Contains(line, []byte(unwanted)) {
		return consumererror.NewPermanent(errors.New("a record is not wanted"))
	}
	_, err := os.Stdout.Write(append(line, '\n'))
	return err
}

func receive(section string) {
	var values map[string]any
	check(json.Unmarshal([]byte(section), &values))
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(values).Unmarshal(config))
	settings := receiver.Settings{
		ID: component.NewID(factory.Type()),
		TelemetrySettings: component.TelemetrySettings{
			Logger:         zap.NewNop(),
			MeterProvider:  metrics.NewMeterProvider(),
			TracerProvider: traces.NewTracerProvider(),
		},
	}
	ctx := context.Background()
	check(must(factory.CreateLogs(ctx, settings, config, must(consumer.NewLogs(printLogs)))).Start(ctx, host{}))
	select {}
}

func main() {
	if os.Args[1] == "receive" {
		receive(os.Args[2])
	}
	marshalers := map[string]plog.Marshaler{"otlp_proto": &plog.ProtoMarshaler{}, "otlp_json": &plog.JSONMarshaler{}}
	logs := must((&plog.JSONUnmarshaler{}).UnmarshalLogs(must(io.ReadAll(os.Stdin))))
	must(os.Stdout.Write(must(marshalers[os.Args[1]].MarshalLogs(logs))))
}
