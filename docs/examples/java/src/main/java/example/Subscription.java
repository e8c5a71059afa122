package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.github.luben.zstd.Zstd;
import com.google.protobuf.ByteString;
import com.google.protobuf.InvalidProtocolBufferException;
import flotilla.v1.Change;
import flotilla.v1.Error;
import flotilla.v1.FeedGrpc;
import flotilla.v1.Frame;
import flotilla.v1.Index;
import flotilla.v1.Position;
import flotilla.v1.Rows;
import flotilla.v1.Segment;
import flotilla.v1.SegmentRows;
import flotilla.v1.Selection;
import flotilla.v1.SubscribeRequest;
import flotilla.v1.SubscribeResponse;
import io.grpc.Channel;
import io.grpc.StatusException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeoutException;
import java.util.zip.CRC32;

/** One stream of the feed, which brings a copy up to date by the rules of docs/feed.md. */
final class Subscription {
  // A healthy stream has a frame every second.
  private static final int SILENCE_SECONDS = 10;
  private static final Duration TRUST = Duration.ofSeconds(3);

  /** The stream is of no more use. If the cause is lasting, neither is the cursor. */
  static final class BrokenException extends Exception {
    private static final long serialVersionUID = 1;

    final boolean lasting;

    BrokenException(String message, boolean lasting) {
      super(message);
      this.lasting = lasting;
    }

    BrokenException(Error cause) {
      this(
          "the feed has ended: " + cause.getReason() + " " + cause.getMessage(),
          !Nodes.TRANSIENT.contains(cause.getReason()));
    }
  }

  private final Copy copy;
  // The run that has not ended yet. An empty value is a deletion.
  private final Map<ByteString, Optional<ByteString>> run = new HashMap<>();
  private long sequence;
  private ByteString indexHash = ByteString.EMPTY;

  Subscription(Copy copy) {
    this.copy = copy;
  }

  /** Returns once the source is sealed and the copy has all of it. */
  void read(Channel channel, Selection selection) throws BrokenException, InterruptedException {
    var call = FeedGrpc.newBlockingV2Stub(channel).withMaxInboundMessageSize(8 << 20).subscribe();
    try {
      var add = selection.toBuilder().addAllCursor(copy.getCursor());
      call.write(SubscribeRequest.newBuilder().addAdd(add).build(), SILENCE_SECONDS, SECONDS);
      while (true) {
        SubscribeResponse response = call.read(SILENCE_SECONDS, SECONDS);
        require(response != null, "the stream has ended");
        if (response.getRefusalsCount() > 0) {
          throw new BrokenException(response.getRefusals(0).getError());
        }
        for (Frame frame : response.getFramesList()) {
          takeFrame(frame);
          if (frame.hasEnd()) {
            return;
          }
        }
      }
    } catch (TimeoutException error) {
      throw new BrokenException("the node is silent", false);
    } catch (StatusException | InvalidProtocolBufferException error) {
      throw new BrokenException(error.getMessage(), Nodes.isLasting(error));
    } finally {
      call.cancel("the subscriber has left", null);
    }
  }

  private void takeFrame(Frame frame) throws BrokenException, InvalidProtocolBufferException {
    require(frame.getSequence() == sequence++, "a gap in the sequence");
    switch (frame.getBodyCase()) {
      case INDEX -> takeIndex(frame.getIndex());
      case ROWS -> takeRows(frame.getRows());
      case SEGMENT -> takeSegment(frame.getSegment());
      case STALL -> throw new BrokenException(frame.getStall().getError().getMessage(), false);
      default -> {
        if (frame.getEnd().hasError()) {
          throw new BrokenException(frame.getEnd().getError());
        }
      }
    }
  }

  private void takeIndex(Index index) throws BrokenException {
    if (!index.getBaseHash().isEmpty()) {
      requireIndex(index.getBaseHash());
    }
    if (!index.getContinued()) {
      indexHash = index.getHash();
    }
  }

  private void takeRows(Rows rows) throws BrokenException {
    requireIndex(rows.getIndexHash());
    for (Change change : rows.getChangesList()) {
      takeChange(change.getKey(), change.getCurrent().getValue(), change.hasCurrent());
    }
    if (rows.hasPosition()) {
      endRun(rows.getPosition());
    }
    if (rows.getCaughtUp()) {
      copy.trustFor(TRUST);
    }
  }

  private void takeSegment(Segment segment) throws BrokenException, InvalidProtocolBufferException {
    requireIndex(segment.getIndexHash());
    byte[] data = segment.getData().toByteArray();
    var crc = new CRC32();
    crc.update(data);
    require((int) crc.getValue() == segment.getCrc32(), "a wrong checksum");
    var rows = SegmentRows.parseFrom(Zstd.decompress(data, segment.getDecodedBytes()));
    if (segment.getFirst()) {
      run.clear();
    }
    var keys = rows.getKeys().asReadOnlyByteBuffer();
    var values = rows.getValues().asReadOnlyByteBuffer();
    for (int i = 0; i < rows.getKeySizesCount(); i++) {
      // A column that is empty is all zero.
      takeChange(
          ByteString.copyFrom(keys, rows.getKeySizes(i)),
          ByteString.copyFrom(values, rows.getValueSizesCount() > 0 ? rows.getValueSizes(i) : 0),
          rows.getVersionsCount() > 0 && rows.getVersions(i) != 0);
    }
    if (segment.hasPosition()) {
      endRun(segment.getPosition());
    }
  }

  private void takeChange(ByteString key, ByteString value, boolean exists) {
    run.put(key, exists ? Optional.of(value) : Optional.empty());
  }

  private void endRun(Position position) {
    copy.apply(run, position);
    run.clear();
  }

  private void requireIndex(ByteString hash) throws BrokenException {
    require(hash.equals(indexHash), "another index hash");
  }

  private static void require(boolean condition, String complaint) throws BrokenException {
    if (!condition) {
      throw new BrokenException(complaint, false);
    }
  }
}
