#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "base/error.h"
#include "base/installation.h"
#include "base/mapped_file.h"
#include "base/partial_file.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;
using enum PartialFile::Mode;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string contents(const fs::path& path) {
  const MappedFile file(path);
  MappedFile::release(file.bytes());
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

struct Files : testing::Test {
  Files() { make_folders(folder); }
  ~Files() override { fs::remove_all(folder); }

  const fs::path folder = fs::temp_directory_path() / std::format("gallop-模型-é-{}", std::random_device()());
  const fs::path path = folder / "файл";
};

TEST_F(Files, AFileReplacesTheOldOneOnlyWhenItIsWhole) {
  std::ofstream(path) << "old";
  for (const auto mode : {kFresh, kPrivate}) {
    const std::string before = contents(path);
    {
      PartialFile file(path, mode);
      file.append("dropped");
      file.clear();
      file.append(before);
      file.append("\n\x1a");
      EXPECT_EQ(contents(file.path()), before + "\n\x1a");
      EXPECT_EQ(contents(path), before);
      file.commit();
    }
    EXPECT_EQ(contents(path), before + "\n\x1a");
  }
}

TEST_F(Files, OnlyAFileThatResumesLeavesAnythingBehind) {
  PartialFile(path, kFresh).append("lost");
  EXPECT_TRUE(fs::is_empty(folder));
  PartialFile(path, kResume).append("first ");
  PartialFile file(path, kResume);
  EXPECT_EQ(file.size(), 6);
  file.append("second");
  file.commit();
  EXPECT_EQ(contents(path), "first second");
}

TEST_F(Files, ALockHoldsUntilItEnds) {
  const auto lock = [&] { const FileLock second(path, FileLock::IfHeld::kFail); };
  {
    const FileLock first(path);
    EXPECT_THAT(lock, ThrowsMessage<Error>(HasSubstr("another process is using")));
  }
  EXPECT_NO_THROW(lock());
}

TEST_F(Files, AnErrorNamesThePathInUtf8) {
  EXPECT_THAT([&] { return MappedFile(path); }, ThrowsMessage<Error>(HasSubstr("файл: ")));
  EXPECT_THAT([&] { PartialFile(path / "below", kFresh); }, ThrowsMessage<Error>(HasSubstr("模型")));
}

TEST(Installation, AnAddressLeadsToTheFolderOfItsProgram) {
  static constexpr char kInThisProgram = 0;
  const fs::path folder = library_folder(&kInThisProgram);
  EXPECT_TRUE(folder.is_absolute());
  EXPECT_TRUE(fs::exists(folder / "base_test") || fs::exists(folder / "base_test.exe")) << folder;
}

}  // namespace
}  // namespace gallop
