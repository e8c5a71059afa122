package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.protobuf.ByteString;
import flotilla.v1.DeleteRequest;
import flotilla.v1.GetRequest;
import flotilla.v1.GetResponse;
import flotilla.v1.KVGrpc;
import flotilla.v1.PutRequest;
import flotilla.v1.Selection;
import io.grpc.Channel;
import java.time.Duration;
import java.util.Optional;
import java.util.UUID;
import java.util.logging.Logger;

/**
 * Holds all keys of a prefix in memory, and keeps them fresh by the feed. Any thread may use it.
 *
 * <p>Memory lags a little behind writes, this cache's own included. While the feed has not lately
 * said that it is caught up, reads go to the cluster.
 */
public final class Cache implements AutoCloseable {
  private static final Logger LOG = Logger.getLogger(Cache.class.getName());

  /** What a key holds, if it exists, and whether that was known without a call. */
  public record Answer(Optional<ByteString> value, boolean fromMemory) {}

  private final Nodes nodes;
  private final String keyspace;
  private final ByteString prefix;
  private final Thread follower = new Thread(this::follow, "feed");
  private volatile Copy copy = new Copy();

  /** Starts to fill in the background. */
  public Cache(Nodes nodes, String keyspace, ByteString prefix) {
    this.nodes = nodes;
    this.keyspace = keyspace;
    this.prefix = prefix;
    follower.start();
  }

  /** Reads any key of the keyspace. */
  public Answer get(ByteString key) throws InterruptedException {
    Copy current = copy;
    if (key.startsWith(prefix) && current.isFresh()) {
      return new Answer(current.get(key), true);
    }
    var request = GetRequest.newBuilder().setKeyspace(keyspace).setKey(key).build();
    GetResponse response = nodes.call(channel -> stub(channel).get(request));
    return new Answer(
        response.getFound() ? Optional.of(response.getItem().getValue()) : Optional.empty(), false);
  }

  /** Takes effect once, however many nodes it has to try. */
  public void put(ByteString key, ByteString value) throws InterruptedException {
    var builder = PutRequest.newBuilder().setKeyspace(keyspace).setKey(key).setValue(value);
    var request = builder.setRequestId(makeRequestId()).build();
    nodes.call(channel -> stub(channel).put(request));
  }

  /** Takes effect once, however many nodes it has to try. */
  public void delete(ByteString key) throws InterruptedException {
    var builder = DeleteRequest.newBuilder().setKeyspace(keyspace).setKey(key);
    var request = builder.setRequestId(makeRequestId()).build();
    nodes.call(channel -> stub(channel).delete(request));
  }

  @Override
  public void close() {
    follower.interrupt();
  }

  private void follow() {
    var selection =
        Selection.newBuilder().setKeyspace(keyspace).setKeyPrefix(prefix).setContents(true).build();
    try {
      for (int node = 0; ; node++) {
        try {
          new Subscription(copy).read(nodes.get(node), selection);
          copy.trustFor(Duration.ofNanos(Long.MAX_VALUE)); // What is sealed never changes.
          return;
        } catch (Subscription.BrokenException error) {
          LOG.warning((error.lasting ? "refilling: " : "resuming the feed: ") + error.getMessage());
          if (error.lasting) {
            copy = new Copy();
          }
        }
        Nodes.pause();
      }
    } catch (InterruptedException closed) {
      copy = new Copy();
    }
  }

  private static KVGrpc.KVBlockingStub stub(Channel channel) {
    return KVGrpc.newBlockingStub(channel).withDeadlineAfter(5, SECONDS);
  }

  private static ByteString makeRequestId() {
    return ByteString.copyFromUtf8(UUID.randomUUID().toString());
  }
}
