import java.io.IOException;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Random;

/** MappedReads FILE...: reads each file at random through a mapping, on four threads each. */
public final class MappedReads {
    public static void main(String[] files) throws IOException {
        for (String file : files) {
            try (FileChannel channel = FileChannel.open(Path.of(file))) {
                MappedByteBuffer map = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
                for (int seed = 0; seed < 4; seed++) {
                    Random random = new Random(seed);
                    new Thread(() -> System.out.println(sum(map, random))).start();
                }
            }
        }
    }

    private static long sum(MappedByteBuffer map, Random random) {
        return random.ints(200, 0, map.limit()).mapToLong(map::get).sum();
    }
}
