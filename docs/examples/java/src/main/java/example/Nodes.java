package example;

import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.logging.Logger;

/** Gives each call to the next node, and one that fails to the nodes after that. */
public final class Nodes implements AutoCloseable {
  static final Set<String> TRANSIENT =
      Set.of(
          "CLOSED", "NOT_LEADER", "NO_QUORUM", "OUTCOME_UNKNOWN", "OVERLOADED", "STORAGE_FAILED");

  // Well inside the five minutes for which a request id is remembered.
  private static final Duration GIVE_UP = Duration.ofMinutes(1);
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("flotilla-error", Metadata.ASCII_STRING_MARSHALLER);
  private static final Logger LOG = Logger.getLogger(Nodes.class.getName());

  private final List<ManagedChannel> channels;
  private final AtomicInteger turn = new AtomicInteger();

  /** Takes addresses of the form HOST:PORT. */
  public Nodes(List<String> addresses) {
    channels =
        addresses.stream()
            .<ManagedChannel>map(
                address ->
                    Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build())
            .toList();
  }

  /** Makes a call that is safe to repeat. If this throws, it may still have taken effect. */
  public <T> T call(Function<Channel, T> attempt) throws InterruptedException {
    long started = System.nanoTime();
    for (int node = turn.getAndIncrement(); ; node++) {
      try {
        return attempt.apply(get(node));
      } catch (StatusRuntimeException error) {
        if (isLasting(error) || System.nanoTime() - started > GIVE_UP.toNanos()) {
          throw error;
        }
        LOG.warning("trying another node: " + error.getMessage());
      }
      pause();
    }
  }

  Channel get(int node) {
    return channels.get(Math.floorMod(node, channels.size()));
  }

  /** An error without a reason is gRPC's own, such as a broken connection or a deadline. */
  static boolean isLasting(Throwable error) {
    Metadata trailers = Status.trailersFromThrowable(error);
    String reason = trailers == null ? null : trailers.get(REASON);
    return reason != null && !TRANSIENT.contains(reason);
  }

  /** Is of random length, so that clients do not all come back at once. */
  static void pause() throws InterruptedException {
    Thread.sleep(ThreadLocalRandom.current().nextLong(50, 300));
  }

  @Override
  public void close() {
    channels.forEach(ManagedChannel::shutdownNow);
  }
}
