import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;

/** The usual way: one Event for each failure, counted by hour. The key names the probe, so no value is parsed. */
public class HourlyCount {
  public static void main(String[] arguments) throws Exception {
    String verb = arguments[0], broker = arguments[1], prefix = arguments[2];
    int probes = Integer.parseInt(arguments[3]), failures = Integer.parseInt(arguments[4]);
    if (verb.equals("feed")) feed(broker, prefix, probes, failures, arguments[5]);
    else count(broker, prefix, probes * failures, arguments[5]);
  }

  static void feed(String broker, String prefix, int probes, int failures, String event) {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", broker, "compression.type", "zstd", "batch.size", 524288, "linger.ms", 50);
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      for (int failure = 0; failure < failures; failure++)
        for (int probe = 0; probe < probes; probe++) {
          String pod = "checkout-5d8f7c9b6d-" + probe;
          producer.send(new ProducerRecord<>(prefix + "transitions", pod + "/app/readiness", event.replace("web", pod)));
        }
    }
  }

  static void count(String broker, String prefix, int total, String folder) throws Exception {
    var left = new CountDownLatch(total);
    var builder = new StreamsBuilder();
    builder.stream(prefix + "transitions", Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .peek((probe, event) -> left.countDown())
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofHours(1), Duration.ofMinutes(5)))
        .count()
        .toStream((hour, count) -> hour.key())
        .to(prefix + "summaries", Produced.with(Serdes.String(), Serdes.Long()));
    var settings = new Properties();
    settings.putAll(Map.of("application.id", prefix + "count", "bootstrap.servers", broker, "state.dir", folder));
    // Large enough for every probe, so that it writes each count once a commit and not once a failure.
    settings.put("statestore.cache.max.bytes", 256L << 20);
    try (var streams = new KafkaStreams(builder.build(), settings)) {
      streams.start();
      left.await();
    }
    System.out.println(ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis() / 1000.0);
  }
}
